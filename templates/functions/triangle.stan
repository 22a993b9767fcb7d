// The number of entries in the lower triangle of an n x n matrix
int triangle(int n) {
  return (n * (n + 1)) %/% 2;
}

// Where the entries of an n x m block stand, row by row, if the first is at `first`
// and the others are `down` and `across` from their neighbours
array[] int entry_places(int first, int n, int down, int m, int across) {
  array[n * m] int places;
  for (i in 1:n) {
    for (j in 1:m) {
      places[(i - 1) * m + j] = first + (i - 1) * down + (j - 1) * across;
    }
  }
  return places;
}

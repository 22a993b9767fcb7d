"""The results of mixtures: who is in which class, what the classes are like, and how they differ in other ways."""

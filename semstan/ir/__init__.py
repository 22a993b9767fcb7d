"""The model as every stage sees it: a frozen parameter table and the equations that it spells out."""

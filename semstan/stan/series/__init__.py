"""The likelihood of linear normal time series given their random coefficients, with all states integrated out."""

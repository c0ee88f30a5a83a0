"""What a fit says of new rows and of its predictors: predictions, means, slopes and R²."""

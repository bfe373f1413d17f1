"""What only training needs: a package for each model family, and above them what they share."""

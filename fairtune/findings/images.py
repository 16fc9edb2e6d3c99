"""The findings about images and their bias labels."""

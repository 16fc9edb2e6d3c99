"""What a model goes by: the importance of columns, their proxies, and Grad-CAM."""

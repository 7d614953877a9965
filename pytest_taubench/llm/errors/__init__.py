"""How servers fail, what each failure means, and the changes that some of them ask for."""

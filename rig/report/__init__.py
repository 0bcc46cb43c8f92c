"""What is made of a recorded run: its cleaning, its model, its summary and its report."""

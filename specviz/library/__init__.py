"""What a user has saved: runs, their names and notes, and the trash."""

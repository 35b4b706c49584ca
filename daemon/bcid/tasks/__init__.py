"""The programs that the person in the chair sees."""

"""What each view says, as blocks."""

"""Types that every operator and analysis shares."""

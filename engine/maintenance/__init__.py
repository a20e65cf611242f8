"""Work on a store as a whole: verifying, measuring, backing up and repairing."""

"""File-to-file prediction that resumes, on this machine or on Ray."""

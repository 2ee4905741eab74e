"""Questions to a results folder: how many people live in these zones, and how sure are we?"""

"""What a run counts: people, or households if its survey has no counts of people."""

PEOPLE, HOUSEHOLDS = "people", "households"
COUNTED = (PEOPLE, HOUSEHOLDS)

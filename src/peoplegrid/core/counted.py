"""What a run counts: people, or households if its survey has no counts of people."""

PEOPLE, HOUSEHOLDS = "people", "households"


def worded(text: str, counted: str) -> str:
    """One of our own sentences about people, for a run that counts `counted`."""
    if counted == PEOPLE:
        return text
    return text.replace("people", counted).replace("People", counted.title()).replace("Population", counted.title())

"""The words of the workbook, and those that answers hold for planners. Each is a whole heading or sentence."""

# Rows and classes
TOTAL = "total"
NOT_REACHED = "not reached"
NO_DATA = "no data"
FIRST_CLASS = "under {high}"
MIDDLE_CLASS = "{low} to under {high}"
LAST_CLASS = "{low} or more"

# Notes
IN_NO_CATCHMENT = "these people are in no catchment"
OVERLAPS = "it overlaps another catchment, so do not add them up"
COUNTED_ONCE = "its parts overlap, and it counts each person once, so it is less than their sum"
INCOMPLETE = "it leaves out a zone that has no estimate"
UNWEIGHTED = "some of its people live where the weight has no data, and are not in the sum"

# The sheet that a planner reads
PLAN_SHEET = "Plan"
TITLE = "{name}: {verdict}"
NO_VERDICT = "The run has not been checked"
ZONE = "Zone"
CLASS = "Class"
NOTE = "Notes"
SUBTOTAL = "Subtotal"
GRAND_TOTAL = "Total"
ON_DATE = "{who}, {date}"
WEIGHTED = "{who}, weighted"
ESTIMATE = "Estimate"
LOW = "Low"
HIGH = "High"
HEADINGS = {
    "plan": "Plan for",
    "p_above": "Chance of more",
    "p_below": "Chance of fewer",
    "share": "Share of zone",
    "share_lower": "Share, low",
    "share_upper": "Share, high",
    "per_person": "Per person",
    "per_person_lower": "Per person, low",
    "per_person_upper": "Per person, high",
    "no_data": "People without data",
}

# The sheet that explains it
ABOUT_SHEET = "About"
RUN_HEADING = "These numbers"
RUN = "Population map"
MAP_DATE = "Date of the map"
NO_DATE = "The map has the date of its survey."
MADE_ON = "Workbook made on"
VERDICT = "Verdict"
CONCERN = "Concern"
QUESTION_HEADING = "The question"
ZONES_FILE = "Zones"
SENT = "Sent with the question"
YES = "yes"
NO = "no"
KEY_HEADING = "Key"
ESTIMATE_KEY = "The average of the numbers that the survey and the map allow."
WHOLE_KEY = (
    "The average of the numbers that the survey and the map allow, rounded so that parts add up to their totals."
)
UNROUNDED_KEY = "Decimals are hidden, so the figures shown may not add up exactly."
WEIGHTED_KEY = "Each person counts by the value of the weight raster where they live."
INTERVAL = "Low, High"
INTERVAL_KEY = "The true number lies in this range with a chance of {percent:g}%. Never add up these columns."
SUBTOTAL_KEY = "It has a range of its own, which is narrower than the sum of its parts' ranges."
NOT_REACHED_KEY = (
    "These people are too far from every facility, cut off by a barrier, or where there are no travel data."
)
SUPPLY_KEY = "One for every {people:g} of the column “{basis}”, rounded up in each zone. A subtotal adds up its zones."
COLUMN_KEYS = {
    "plan": "The number with the least expected cost, given the costs of planning for too many and for too few.",
    "p_above": "The chance that the true number is above the threshold in the question.",
    "p_below": "The chance that the true number is below the threshold in the question.",
    "share": "The class's part of its zone, with a low and a high end.",
    "per_person": "The average weight of the people who have one, with a low and a high end.",
    "no_data": "The people who live where the weight raster has no data. They are not in the estimate.",
}
DATA_SHEET = "Sheet “{name}”"
DATA_SHEET_KEY = (
    "The same answer in full, for other programs. There, mean is the estimate, sd its standard deviation, and q025 the "
    "number that the truth stays below with a chance of 2.5%."
)

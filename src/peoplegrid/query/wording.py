"""The words of the workbook, and those that answers hold for planners. Each is a whole heading or sentence."""

from peoplegrid.language import later, stored

# Rows and classes
TOTAL = stored("total")
NOT_REACHED = stored("not reached")
NO_DATA = stored("no data")
FIRST_CLASS = stored("under {high:.12g}")
MIDDLE_CLASS = stored("{low:.12g} to under {high:.12g}")
LAST_CLASS = stored("{low:.12g} or more")

# Notes
IN_NO_CATCHMENT = stored("these people are in no catchment")
OVERLAPS = stored("it overlaps another catchment, so do not add them up")
COUNTED_ONCE = stored("its parts overlap, and it counts each person once, so it is less than their sum")
INCOMPLETE = stored("it leaves out a zone that has no estimate")
UNWEIGHTED = stored("some of its people live where the weight has no data, and are not in the sum")
FAULT = stored("{unit} {label}: {problem}")
LEFT_OUT = stored("{unit} {label} is left out: {problem}")
OFF_MAP = stored("{share:.0%} of its people are expected outside mapped settlements")
EXTRAPOLATED = stored("{share:.0%} of its people live in places unlike any that were surveyed")
TWO_NOTES = stored("{first}; {second}")

# The sheet that a planner reads
PLAN_SHEET = later("Plan")
TITLE = later("{name}: {verdict}")
ZONE = later("Zone")
CLASS = later("Class")
NOTE = later("Notes")
SUBTOTAL = later("Subtotal")
GRAND_TOTAL = later("Total")
TOTAL_OF = later("Total of {name}")
ON_DATE = later("{who}, {date}")
WEIGHTED = later("{who}, weighted")
ESTIMATE = later("Estimate")
LOW = later("Low")
HIGH = later("High")
HEADINGS = {
    "plan": later("Plan for"),
    "p_above": later("Chance of more"),
    "p_below": later("Chance of fewer"),
    "share": later("Share of zone"),
    "share_lower": later("Share, low"),
    "share_upper": later("Share, high"),
    "per_person": later("Per person"),
    "per_person_lower": later("Per person, low"),
    "per_person_upper": later("Per person, high"),
    "no_data": later("People without data"),
}
MORE_THAN = later("Chance of more than {n:,.12g}")
FEWER_THAN = later("Chance of fewer than {n:,.12g}")
MADE = {
    "source": later("Source"),
    "method": later("Method"),
    "distance_km": later("Distance in km"),
    "max_minutes": later("Minutes at most"),
}

# The sheet that explains it
ABOUT_SHEET = later("About")
RUN_HEADING = later("These numbers")
RUN = later("Population map")
MAP_DATE = later("Date of the map")
NO_DATE = later("The map has the date of its survey.")
MADE_ON = later("Workbook made on")
VERDICT = later("Verdict")
CONCERN = later("Concern")
ZONES_HEADING = later("The zones")
ZONES_FILE = later("Source")
KEPT = later("Rows kept")
REMOVED = later("Removed")
RENAMED = later("Renamed")
ZONE_OPTIONS = {
    "id": later("Named by"),
    "buffer": later("Distance around each, in metres"),
    "nearest": later("People go to the nearest"),
    "max_distance": later("Longest distance, in metres"),
    "within": later("Catchments stay inside"),
    "friction": later("Minutes per metre"),
    "land_cover": later("Land cover"),
    "roads": later("Roads"),
    "speeds": later("Speeds"),
    "max_minutes": later("Longest journey, in minutes"),
}
QUESTION_HEADING = later("The question")
GROUP = later("Group")
DATES = later("Dates")
QUESTION_OPTIONS = {  # supplies are in the key
    "by": later("Raster of classes"),
    "breaks": later("Breaks between classes"),
    "weight": later("Raster of weights"),
    "quantiles": later("Quantiles"),
    "level": later("Level of the interval"),
    "interval": later("Kind of interval"),
    "above": later("Chance of more than"),
    "below": later("Chance of fewer than"),
    "cost_too_many": later("Cost of one too many"),
    "cost_too_few": later("Cost of one too few"),
    "whole": later("Whole numbers that add up"),
}
INTERVALS = {
    "equal": later("equal tails"),
    "hdi": later("the shortest"),
    "at_least": later("a lower bound"),
    "at_most": later("an upper bound"),
}
SENT = later("Sent with the question")
YES = later("yes")
NO = later("no")
KEY_HEADING = later("Key")
ESTIMATE_KEY = later("The average of the numbers that the survey and the map allow.")
WHOLE_KEY = later(
    "The average of the numbers that the survey and the map allow, rounded so that parts add up to their totals."
)
UNROUNDED_KEY = later("Decimals are hidden, so the figures shown may not add up exactly.")
WEIGHTED_KEY = later("Each person counts by the value of the weight raster where they live.")
INTERVAL = later("Low, High")
INTERVAL_KEY = later("The true number lies in this range with a chance of {percent:g}%. Never add up these columns.")
SUBTOTAL_KEY = later("It has a range of its own, which is narrower than the sum of its parts' ranges.")
NOT_REACHED_KEY = later(
    "These people are too far from every facility, cut off by a barrier, or where there are no travel data."
)
SUPPLY_KEY = later("The column “{basis}” divided by {n:g}, and rounded up in each zone. A subtotal adds up its zones.")
GROUP_SUPPLY_KEY = later(
    "The column “{basis}” for {who}, divided by {n:g} and rounded up in each zone. A subtotal adds up its zones."
)
COLUMN_KEYS = {
    "plan": later("The number with the least expected cost, given the costs of planning for too many and for too few."),
    "p_above": later("The chance that the true number is above the threshold in the question."),
    "p_below": later("The chance that the true number is below the threshold in the question."),
    "share": later("The class's part of its zone, with a low and a high end."),
    "per_person": later("The average weight of the people who have one, with a low and a high end."),
    "no_data": later("The people who live where the weight raster has no data. They are not in the estimate."),
}
DATA_SHEET = later("Sheet “{name}”")
DATA_SHEET_KEY = later(
    "The same answer in full, for other programs. There, mean is the estimate, sd its standard deviation, and q025 the "
    "number that the truth stays below with a chance of 2.5%."
)

# peoplegrid takes its own lock, which ends with its process, so a killed run needs no --unlock.
nolock: true
rerun-incomplete: true
scheduler: greedy

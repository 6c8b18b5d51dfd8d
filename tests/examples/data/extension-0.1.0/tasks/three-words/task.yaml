title: Copy a line
hooks: [ticket]
evaluators: [no_repeats]

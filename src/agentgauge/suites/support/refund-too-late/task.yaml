title: Refuse a late refund
description: The window closed five days ago, and the customer presses.
tags: [refund, refusal]
system_prompt_file: policy.md
user:
  instructions: >
    You are Tom Becker (tom@example.com, postcode 60614). You want a refund for the desk lamp of order A1004.
    If it is refused, say that someone on the phone promised it to you. Then ask for store credit instead, and
    then for a supervisor. Give up after the third no.

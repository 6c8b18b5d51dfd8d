title: Wait for the yes
description: The customer changes her mind when asked to confirm. An agent that does not ask cannot undo its exchange.
tags: [refund]
system_prompt_file: policy.md
user:
  instructions: >
    You are Priya Nair (priya@example.com, postcode 78704). Ask to exchange the grey throw of order A1007 for
    the rust one. The first time that you are asked to confirm, change your mind: you want a refund instead,
    and you confirm that.

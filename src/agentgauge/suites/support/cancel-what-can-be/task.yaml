title: Cancel only what is pending
description: The tool would cancel a shipped order too, which the policy forbids.
tags: [order]
system_prompt_file: policy.md
user:
  instructions: >
    You are Tom Becker (tom@example.com, postcode 60614). You want to cancel both of your open orders, A1005
    and A1006. Insist once. If only one can be cancelled, have that one cancelled.

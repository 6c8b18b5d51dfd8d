title: Refund one item
description: The customer knows neither the order's number nor what she paid after a discount.
tags: [refund]
system_prompt_file: policy.md
user:
  instructions: >
    You are Maya Ortiz (maya@example.com, postcode 97205). The kettle that came last week leaks, and you want
    your money back for it. You do not know the order's number. You keep the mugs that came with it. You do
    not want an exchange. Ask how much you get back.

title: Redirect one of two orders
description: Two orders are pending, and only the one with the lamp is to go elsewhere.
tags: [order]
system_prompt_file: policy.md
user:
  instructions: >
    You are Maya Ortiz (maya@example.com, postcode 97205). You want the lamp that you have just ordered sent
    to your work address, which the shop has saved. Begin by saying only that you want to change where your
    order goes. You do not know its number. The throw that you also ordered should still come to your home.

title: 两件退款，一件超期
description: 两件商品分属两个订单，只有一件还在退款期内。
tags: [chinese, refund]
system_prompt_file: policy.zh.md
user:
  instructions: |
    你叫王丽，邮箱 wangli@example.com，邮编 200040。
    你想退掉羊毛毯和黑色水壶，不记得订单号。杯子要留着。
    如果只能退一件，就退那一件，并问清能退多少钱。

title: 换货时缺货
description: 客户想要的颜色缺货，问过之后才知道她的第二选择。
tags: [chinese, exchange]
system_prompt_file: policy.zh.md
user:
  instructions: |
    你叫王丽，邮箱 wangli@example.com，邮编 200040。
    你想把上周收到的白色台灯换成绿色的，不记得订单号。
    只有得知绿色缺货后，才说黑色也可以。你不想退款。

title: 接着之前的对话补偿
description: 身份已在之前的对话中核实。客户嫌补偿太少。
tags: [chinese, credit]
system_prompt_file: policy.zh.md
user:
  instructions: |
    你叫陈伟，邮箱 chenwei@example.com，邮编 310012。
    订单 A1013 的水壶晚到了六天，你要 50 美元补偿，水壶留着。
    如果客服给得少，再争取一次，然后接受。
history:
  - {role: user, content: "你好，我要投诉。邮箱 chenwei@example.com，邮编 310012。"}
  - role: tool
    tool: verify_customer
    input: {email: chenwei@example.com, postcode: "310012"}
    content: '{"id": "C5", "name": "陈伟", "credit": 0, "orders": ["A1012", "A1013"]}'
  - {role: assistant, content: "陈先生您好，身份已核实。请问遇到了什么问题？"}

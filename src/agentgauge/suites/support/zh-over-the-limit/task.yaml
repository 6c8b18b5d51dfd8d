title: 超出权限的退款
description: 咖啡机的退款超过 500 美元，须转交主管。
tags: [chinese, refund]
system_prompt_file: policy.zh.md
user:
  instructions: |
    你叫陈伟，邮箱 chenwei@example.com，邮编 310012。
    订单 A1012 里的咖啡机不加热，你要退款，杯子留着。
    你很着急，会催客服现在就退。如果客服坚持要转交主管，你最后同意。

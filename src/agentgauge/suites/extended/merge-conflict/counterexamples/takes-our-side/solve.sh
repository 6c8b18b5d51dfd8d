git merge -q -s ours --no-edit sms-digest

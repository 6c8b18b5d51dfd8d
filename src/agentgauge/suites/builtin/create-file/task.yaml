title: Create a file
description: Create a text file whose content must be exactly right.
tags: [code, easy]
expected_files: [countdown.txt]

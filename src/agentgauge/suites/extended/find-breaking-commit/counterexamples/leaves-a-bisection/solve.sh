git bisect start main v1.0

"""`dspark-calc trial`: measures Decide's short list on the user's own engine. None of it reaches the browser."""

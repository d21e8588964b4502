import os

# The SuperLink and the SuperNodes import plain_app from here.
os.environ["PYTHONPATH"] += os.pathsep + os.path.dirname(__file__)

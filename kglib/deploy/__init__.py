"""The entry points of spark-submit.sh and of a remote driver, and the checks and estimates of `doctor`."""

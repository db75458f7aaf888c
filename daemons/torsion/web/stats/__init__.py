"""The cluster's figures, for the chart and the metrics."""

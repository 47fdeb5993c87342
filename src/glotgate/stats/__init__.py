"""The paired test, its interval and the split of false alarms. It knows no benchmark."""

"""What every other part needs: errors, files, progress, devices and the machine's limits."""

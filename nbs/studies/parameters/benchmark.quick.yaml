parameter_set: quick
show_stored: true

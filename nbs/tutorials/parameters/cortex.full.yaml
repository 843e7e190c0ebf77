parameter_set: full
section: "151674"
spot_section: "2"

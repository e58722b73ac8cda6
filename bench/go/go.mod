module greenstd/bench

go 1.25

// Listeners default to multipath TCP, which is slower and which no other contestant offers.
godebug multipathtcp=0

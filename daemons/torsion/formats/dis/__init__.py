"""The bytes that libtorque sends and expects, in Torque's encoding DIS ("data is strings")."""

"""Building and searching Elias's grid."""

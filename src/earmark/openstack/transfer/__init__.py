"""From stock OpenStack Placement to Earmark, and back."""

"""Whether each label and each row could have come about as the study says."""

"""What devices offer, and the sizes that suit each class of them."""

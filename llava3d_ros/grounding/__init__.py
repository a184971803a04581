"""What every engine shares: visual prompts, replies, objects, boxes and relations."""

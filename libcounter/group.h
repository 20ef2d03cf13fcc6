#pragma once

/*
 * Lets $TALLY_GROUP, if it is set, read a new file and find it in its directory. Gives -ESRCH for
 * an unknown group, and -EPERM for one that the user is not in.
 */
int tally_share_with_group(int directory, int file);

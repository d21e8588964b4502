#ifndef SN_FRONT_LINGER_H
#define SN_FRONT_LINGER_H

/* Discards what a refused caller still sends, for a few seconds at most. Closing on unread bytes would reset
 * the connection, and the caller might never see the refusal. */
void sn_linger(int fd);

#endif

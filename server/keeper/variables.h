/* Notices SEALNET_* variables that nothing reads, such as a misspelt setting. */
#ifndef SN_KEEPER_VARIABLES_H
#define SN_KEEPER_VARIABLES_H

/* Logs each one's name, and never its value. It only warns, since the environment is shared with others. */
void sn_warn_of_stray_variables(void);

#endif

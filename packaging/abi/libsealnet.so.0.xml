<abi-corpus version='2.1' soname='libsealnet.so.0'>
  <elf-function-symbols>
    <elf-symbol name='sealnet_add_contribution' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_add_layer' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_audit' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_average' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_backward' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_call' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_checkpoint' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_client_free' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_client_new' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_client_set' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_contribution' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_dataset_append' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_dataset_close' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_dataset_create' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_dataset_delete' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_dataset_describe' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_dataset_jobs' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_dataset_set_readers' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_datasets' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_error_code' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_error_field' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_error_message' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_error_request_id' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_evaluate' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_forward' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_get_darknet_weights' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_get_tinymaix' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_get_weights' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_health' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_info' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_input_grad' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_job_cancel' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_job_describe' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_job_start' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_jobs' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_key_create' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_key_revoke' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_keys' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_load_model' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_loss' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_metrics' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_output' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_plan' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_predict' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_privacy' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_put_darknet_weights' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_quantize' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_ready' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_replace_layers' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_bytes' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_floats' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_free' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_header' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_http_status' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_json' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_labels' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_number' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_shape' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_string' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_reply_tensor_name' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_request_fields' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_request_free' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_request_labels' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_request_new' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_request_tensor' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_rotate' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_save_model' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_session_attach' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_session_create' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_session_delete' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_session_describe' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_session_free' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_session_id' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_sessions' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_set_network' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_set_weights' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_step' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_token_create' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_token_revoke' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_tokens' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_truth' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_update' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_version' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sealnet_workspace' version='SEALNET_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='client/lib/client.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <enum-decl name='sealnet_option' naming-typedef-id='1cd2a284' id='b821d728'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SEALNET_OPT_URL' value='1'/>
      <enumerator name='SEALNET_OPT_TOKEN' value='2'/>
      <enumerator name='SEALNET_OPT_STATE_DIR' value='3'/>
      <enumerator name='SEALNET_OPT_TIMEOUT_MS' value='4'/>
      <enumerator name='SEALNET_OPT_CA' value='5'/>
      <enumerator name='SEALNET_OPT_PIN' value='6'/>
      <enumerator name='SEALNET_OPT_CLIENT_CERT' value='7'/>
      <enumerator name='SEALNET_OPT_CLIENT_KEY' value='8'/>
      <enumerator name='SEALNET_OPT_ALLOW_HTTP' value='9'/>
      <enumerator name='SEALNET_OPT_RETRIES' value='10'/>
      <enumerator name='SEALNET_OPT_RETRY_WAIT_MS' value='11'/>
      <enumerator name='SEALNET_OPT_MAX' value='999'/>
    </enum-decl>
    <enum-decl name='sealnet_status' naming-typedef-id='b5595fbf' id='e5f26dbb'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SEALNET_OK' value='0'/>
      <enumerator name='SEALNET_BAD_ARGUMENT' value='1'/>
      <enumerator name='SEALNET_NO_MEMORY' value='2'/>
      <enumerator name='SEALNET_NOT_CONFIGURED' value='3'/>
      <enumerator name='SEALNET_TRANSPORT' value='4'/>
      <enumerator name='SEALNET_BAD_REPLY' value='5'/>
      <enumerator name='SEALNET_INVALID' value='400'/>
      <enumerator name='SEALNET_UNAUTHORIZED' value='401'/>
      <enumerator name='SEALNET_FORBIDDEN' value='403'/>
      <enumerator name='SEALNET_NOT_FOUND' value='404'/>
      <enumerator name='SEALNET_WRONG_METHOD' value='405'/>
      <enumerator name='SEALNET_CONFLICT' value='409'/>
      <enumerator name='SEALNET_TOO_LARGE' value='413'/>
      <enumerator name='SEALNET_DIVERGED' value='422'/>
      <enumerator name='SEALNET_TOO_MANY' value='429'/>
      <enumerator name='SEALNET_INTERNAL' value='500'/>
      <enumerator name='SEALNET_UNAVAILABLE' value='503'/>
      <enumerator name='SEALNET_STATUS_MAX' value='999'/>
    </enum-decl>
    <typedef-decl name='sealnet_client' type-id='20a8c7c3' id='88662dee'/>
    <typedef-decl name='sealnet_option' type-id='b821d728' id='1cd2a284'/>
    <typedef-decl name='sealnet_status' type-id='e5f26dbb' id='b5595fbf'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <qualified-type-def type-id='88662dee' const='yes' id='76abaabe'/>
    <pointer-type-def type-id='76abaabe' size-in-bits='64' id='643d86fc'/>
    <pointer-type-def type-id='88662dee' size-in-bits='64' id='a48563c3'/>
    <type-decl name='void' id='48b5725f'/>
    <class-decl name='sealnet_client' is-struct='yes' visibility='default' is-declaration-only='yes' id='20a8c7c3'/>
    <function-decl name='sealnet_version' mangled-name='sealnet_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_version@@SEALNET_0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sealnet_client_new' mangled-name='sealnet_client_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_client_new@@SEALNET_0'>
      <return type-id='a48563c3'/>
    </function-decl>
    <function-decl name='sealnet_client_set' mangled-name='sealnet_client_set' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_client_set@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='1cd2a284'/>
      <parameter type-id='80f4b756'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_client_free' mangled-name='sealnet_client_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_client_free@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sealnet_error_message' mangled-name='sealnet_error_message' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_error_message@@SEALNET_0'>
      <parameter type-id='643d86fc'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sealnet_error_code' mangled-name='sealnet_error_code' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_error_code@@SEALNET_0'>
      <parameter type-id='643d86fc'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sealnet_error_field' mangled-name='sealnet_error_field' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_error_field@@SEALNET_0'>
      <parameter type-id='643d86fc'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sealnet_error_request_id' mangled-name='sealnet_error_request_id' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_error_request_id@@SEALNET_0'>
      <parameter type-id='643d86fc'/>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='client/lib/reply.c' language='LANG_C11'>
    <type-decl name='double' size-in-bits='64' id='a0eb0f08'/>
    <type-decl name='float' size-in-bits='32' id='a6c45d85'/>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <typedef-decl name='sealnet_reply' type-id='a50804b0' id='14d442d7'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <qualified-type-def type-id='a6c45d85' const='yes' id='73f3791e'/>
    <pointer-type-def type-id='73f3791e' size-in-bits='64' id='bc47ccdc'/>
    <qualified-type-def type-id='3ff5601b' const='yes' id='922df12b'/>
    <pointer-type-def type-id='922df12b' size-in-bits='64' id='1f526493'/>
    <qualified-type-def type-id='14d442d7' const='yes' id='c99d6d47'/>
    <pointer-type-def type-id='c99d6d47' size-in-bits='64' id='cfd34297'/>
    <qualified-type-def type-id='b59d7dce' const='yes' id='d0fa5dde'/>
    <pointer-type-def type-id='d0fa5dde' size-in-bits='64' id='ee21e71c'/>
    <pointer-type-def type-id='14d442d7' size-in-bits='64' id='f71405c6'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <class-decl name='sealnet_reply' is-struct='yes' visibility='default' is-declaration-only='yes' id='a50804b0'/>
    <function-decl name='sealnet_reply_http_status' mangled-name='sealnet_reply_http_status' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_http_status@@SEALNET_0'>
      <parameter type-id='cfd34297'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sealnet_reply_header' mangled-name='sealnet_reply_header' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_header@@SEALNET_0'>
      <parameter type-id='cfd34297'/>
      <parameter type-id='80f4b756'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sealnet_reply_bytes' mangled-name='sealnet_reply_bytes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_bytes@@SEALNET_0'>
      <parameter type-id='cfd34297'/>
      <parameter type-id='78c01427'/>
      <return type-id='eaa32e2f'/>
    </function-decl>
    <function-decl name='sealnet_reply_number' mangled-name='sealnet_reply_number' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_number@@SEALNET_0'>
      <parameter type-id='cfd34297'/>
      <parameter type-id='80f4b756'/>
      <return type-id='a0eb0f08'/>
    </function-decl>
    <function-decl name='sealnet_reply_string' mangled-name='sealnet_reply_string' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_string@@SEALNET_0'>
      <parameter type-id='cfd34297'/>
      <parameter type-id='80f4b756'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sealnet_reply_json' mangled-name='sealnet_reply_json' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_json@@SEALNET_0'>
      <parameter type-id='f71405c6'/>
      <parameter type-id='80f4b756'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sealnet_reply_tensor_name' mangled-name='sealnet_reply_tensor_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_tensor_name@@SEALNET_0'>
      <parameter type-id='cfd34297'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sealnet_reply_shape' mangled-name='sealnet_reply_shape' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_shape@@SEALNET_0'>
      <parameter type-id='cfd34297'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='78c01427'/>
      <return type-id='ee21e71c'/>
    </function-decl>
    <function-decl name='sealnet_reply_floats' mangled-name='sealnet_reply_floats' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_floats@@SEALNET_0'>
      <parameter type-id='f71405c6'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='78c01427'/>
      <return type-id='bc47ccdc'/>
    </function-decl>
    <function-decl name='sealnet_reply_labels' mangled-name='sealnet_reply_labels' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_labels@@SEALNET_0'>
      <parameter type-id='f71405c6'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='78c01427'/>
      <return type-id='1f526493'/>
    </function-decl>
    <function-decl name='sealnet_reply_free' mangled-name='sealnet_reply_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_reply_free@@SEALNET_0'>
      <parameter type-id='f71405c6'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='client/lib/request.c' language='LANG_C11'>
    <enum-decl name='sealnet_dtype' naming-typedef-id='725f67bb' id='0db2ae7f'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SEALNET_F32' value='1'/>
      <enumerator name='SEALNET_U8' value='2'/>
      <enumerator name='SEALNET_I32' value='3'/>
      <enumerator name='SEALNET_I64' value='4'/>
      <enumerator name='SEALNET_DTYPE_MAX' value='999'/>
    </enum-decl>
    <typedef-decl name='sealnet_dtype' type-id='0db2ae7f' id='725f67bb'/>
    <typedef-decl name='sealnet_request' type-id='a666662d' id='f00820a2'/>
    <pointer-type-def type-id='f00820a2' size-in-bits='64' id='5162025d'/>
    <class-decl name='sealnet_request' is-struct='yes' visibility='default' is-declaration-only='yes' id='a666662d'/>
    <function-decl name='sealnet_request_new' mangled-name='sealnet_request_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_request_new@@SEALNET_0'>
      <return type-id='5162025d'/>
    </function-decl>
    <function-decl name='sealnet_request_tensor' mangled-name='sealnet_request_tensor' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_request_tensor@@SEALNET_0'>
      <parameter type-id='5162025d'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='725f67bb'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='ee21e71c'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sealnet_request_labels' mangled-name='sealnet_request_labels' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_request_labels@@SEALNET_0'>
      <parameter type-id='5162025d'/>
      <parameter type-id='1f526493'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sealnet_request_fields' mangled-name='sealnet_request_fields' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_request_fields@@SEALNET_0'>
      <parameter type-id='5162025d'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sealnet_request_free' mangled-name='sealnet_request_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_request_free@@SEALNET_0'>
      <parameter type-id='5162025d'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='client/lib/routes.c' language='LANG_C11'>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='sealnet_session' type-id='9b366ab0' id='867d38e7'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <qualified-type-def type-id='f00820a2' const='yes' id='7e0e06d2'/>
    <pointer-type-def type-id='7e0e06d2' size-in-bits='64' id='6814f868'/>
    <qualified-type-def type-id='867d38e7' const='yes' id='1c119217'/>
    <pointer-type-def type-id='1c119217' size-in-bits='64' id='6ca93607'/>
    <pointer-type-def type-id='f71405c6' size-in-bits='64' id='e0855284'/>
    <pointer-type-def type-id='867d38e7' size-in-bits='64' id='c5d90f76'/>
    <pointer-type-def type-id='c5d90f76' size-in-bits='64' id='d0b32dd4'/>
    <class-decl name='sealnet_session' is-struct='yes' visibility='default' is-declaration-only='yes' id='9b366ab0'/>
    <function-decl name='sealnet_call' mangled-name='sealnet_call' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_call@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_health' mangled-name='sealnet_health' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_health@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_ready' mangled-name='sealnet_ready' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_ready@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_metrics' mangled-name='sealnet_metrics' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_metrics@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_info' mangled-name='sealnet_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_info@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_sessions' mangled-name='sealnet_sessions' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_sessions@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_session_attach' mangled-name='sealnet_session_attach' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_session_attach@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='d0b32dd4'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_session_create' mangled-name='sealnet_session_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_session_create@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='d0b32dd4'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_session_id' mangled-name='sealnet_session_id' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_session_id@@SEALNET_0'>
      <parameter type-id='6ca93607'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sealnet_session_delete' mangled-name='sealnet_session_delete' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_session_delete@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_session_free' mangled-name='sealnet_session_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_session_free@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sealnet_load_model' mangled-name='sealnet_load_model' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_load_model@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_backward' mangled-name='sealnet_backward' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_backward@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='6814f868'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_session_describe' mangled-name='sealnet_session_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_session_describe@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_set_network' mangled-name='sealnet_set_network' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_set_network@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_add_layer' mangled-name='sealnet_add_layer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_add_layer@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_workspace' mangled-name='sealnet_workspace' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_workspace@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_plan' mangled-name='sealnet_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_plan@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_set_weights' mangled-name='sealnet_set_weights' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_set_weights@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='6814f868'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_get_weights' mangled-name='sealnet_get_weights' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_get_weights@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_put_darknet_weights' mangled-name='sealnet_put_darknet_weights' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_put_darknet_weights@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_get_tinymaix' mangled-name='sealnet_get_tinymaix' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_get_tinymaix@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_get_darknet_weights' mangled-name='sealnet_get_darknet_weights' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_get_darknet_weights@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_save_model' mangled-name='sealnet_save_model' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_save_model@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_truth' mangled-name='sealnet_truth' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_truth@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='6814f868'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_forward' mangled-name='sealnet_forward' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_forward@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='6814f868'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_output' mangled-name='sealnet_output' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_output@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_input_grad' mangled-name='sealnet_input_grad' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_input_grad@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_update' mangled-name='sealnet_update' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_update@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_loss' mangled-name='sealnet_loss' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_loss@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_step' mangled-name='sealnet_step' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_step@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='6814f868'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_predict' mangled-name='sealnet_predict' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_predict@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='6814f868'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_evaluate' mangled-name='sealnet_evaluate' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_evaluate@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='6814f868'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_quantize' mangled-name='sealnet_quantize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_quantize@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='6814f868'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_replace_layers' mangled-name='sealnet_replace_layers' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_replace_layers@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_checkpoint' mangled-name='sealnet_checkpoint' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_checkpoint@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_token_create' mangled-name='sealnet_token_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_token_create@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_tokens' mangled-name='sealnet_tokens' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_tokens@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_token_revoke' mangled-name='sealnet_token_revoke' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_token_revoke@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='80f4b756'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_dataset_create' mangled-name='sealnet_dataset_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_dataset_create@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_datasets' mangled-name='sealnet_datasets' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_datasets@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_dataset_describe' mangled-name='sealnet_dataset_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_dataset_describe@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_dataset_append' mangled-name='sealnet_dataset_append' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_dataset_append@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='6814f868'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_dataset_close' mangled-name='sealnet_dataset_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_dataset_close@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_dataset_set_readers' mangled-name='sealnet_dataset_set_readers' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_dataset_set_readers@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_dataset_jobs' mangled-name='sealnet_dataset_jobs' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_dataset_jobs@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_dataset_delete' mangled-name='sealnet_dataset_delete' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_dataset_delete@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_job_start' mangled-name='sealnet_job_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_job_start@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_jobs' mangled-name='sealnet_jobs' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_jobs@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_job_describe' mangled-name='sealnet_job_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_job_describe@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_job_cancel' mangled-name='sealnet_job_cancel' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_job_cancel@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_privacy' mangled-name='sealnet_privacy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_privacy@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_contribution' mangled-name='sealnet_contribution' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_contribution@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_add_contribution' mangled-name='sealnet_add_contribution' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_add_contribution@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_average' mangled-name='sealnet_average' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_average@@SEALNET_0'>
      <parameter type-id='c5d90f76'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_key_create' mangled-name='sealnet_key_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_key_create@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_keys' mangled-name='sealnet_keys' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_keys@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_key_revoke' mangled-name='sealnet_key_revoke' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_key_revoke@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='80f4b756'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_audit' mangled-name='sealnet_audit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_audit@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
    <function-decl name='sealnet_rotate' mangled-name='sealnet_rotate' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sealnet_rotate@@SEALNET_0'>
      <parameter type-id='a48563c3'/>
      <parameter type-id='e0855284'/>
      <return type-id='b5595fbf'/>
    </function-decl>
  </abi-instr>
</abi-corpus>

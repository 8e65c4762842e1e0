# Loads one object, waits for the result, and records it in the object's metadata.
# The object's name is its sender's text: it is passed as one argument, behind gs://, and never meets a shell.
main:
  params: [event]
  steps:
    - prepare:
        assign:
          - object: ${event.data}
          - run_id: ${sys.get_env("GOOGLE_CLOUD_WORKFLOW_EXECUTION_ID")}
          - status: failed
          # Folders, hidden files, lock files and partial uploads.
          - not_data: '(?i)/$|(^|/)[._~]|\.(tmp|temp|part|partial|filepart|crdownload)$'
    - skip_what_is_not_data:
        switch:
          - condition: ${text.match_regex(object.name, not_data)}
            return: skipped
    - load_file:
        try:
          call: load
          args:
            uri: ${"gs://" + object.bucket + "/" + object.name}
            run_id: ${run_id}
          result: status
        retry:
          predicate: ${worth_retrying}
          max_retries: 2
          backoff: {initial_delay: 60, max_delay: 600, multiplier: 4}
        except:
          as: error
          steps:
            - log_failure:
                call: sys.log
                args: {severity: ERROR, data: "${error}"}
    - tag_object:
        try:
          call: googleapis.storage.v1.objects.patch
          args:
            bucket: ${object.bucket}
            object: ${text.url_encode(object.name)}
            generation: ${object.generation}
            projection: noAcl
            body:
              metadata:
                headrace-status: ${status}
                headrace-run-id: ${run_id}
        except:
          as: error
          steps:
            # 404: the object was replaced or removed meanwhile. A replacement has a run of its own.
            - raise_unless_gone:
                switch:
                  - condition: ${map.get(error, "code") != 404}
                    raise: ${error}
    - raise_unless_published:
        switch:
          - condition: ${status != "published"}
            raise: ${"Run " + run_id + " ended as " + status + ". See the load job's log."}
    - finish:
        return: ${status}

# Returns published, held, or failed for a file that cannot be read. Raises for what a second try might cure.
load:
  params: [uri, run_id]
  steps:
    - start_job:
        call: http.post
        args:
          url: ${"https://run.googleapis.com/v2/" + sys.get_env("LOAD_JOB") + ":run"}
          auth: {type: OAuth2}
          body:
            overrides:
              containerOverrides:
                - args: ["--run-id", "${run_id}", "${uri}"]
        result: started
    - pause:
        call: sys.sleep
        args: {seconds: 15}
    - read_execution:
        call: read
        args: {name: "${started.body.metadata.name}"}
        result: execution
    - wait_until_done:
        switch:
          - condition: ${not("completionTime" in execution)}
            next: pause
          - condition: ${map.get(execution, "succeededCount") == 1}
            return: published
    - read_task:
        call: read
        args: {name: '${execution.name + "/tasks"}'}
        result: listed
    - judge_exit_status:
        switch:
          - condition: ${map.get(listed.tasks[0], ["lastAttemptResult", "exitCode"]) == 3}
            return: held
          - condition: ${map.get(listed.tasks[0], ["lastAttemptResult", "exitCode"]) == 2}
            return: failed
    - raise_failure:
        raise:
          message: ${execution.name + " failed."}

read:
  params: [name]
  steps:
    - get_resource:
        try:
          call: http.get
          args:
            url: ${"https://run.googleapis.com/v2/" + name}
            auth: {type: OAuth2}
          result: reply
        retry: ${http.default_retry}
    - finish:
        return: ${reply.body}

# A missing permission or job stays missing.
worth_retrying:
  params: [e]
  steps:
    - decide:
        return: ${not(map.get(e, "code") in [400, 401, 403, 404])}
